"""Each evaluation's priors, selection of trials and partitions, as data."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from sameone.errors import unknown_name
from sameone.metrics.detection import OperatingPoint


@dataclass(frozen=True)
class Protocol:
    name: str
    points: tuple[OperatingPoint, ...]  # the costs at these are averaged
    partition_by: tuple[str, ...] = ()
    select: Mapping[str, str] = field(default_factory=dict)
    subsets: tuple["Protocol", ...] = ()  # scored apart, then averaged
    average_over: str = ""  # a column whose values are scored apart, then averaged
    also: tuple[OperatingPoint, ...] = ()  # reported, but not part of min_C and act_C
    common_conditions: bool = False  # whether the key's Y/N columns each name a set of trials to report


def _priors(*p_targets: float) -> tuple[OperatingPoint, ...]:
    return tuple(OperatingPoint(p_target) for p_target in p_targets)


_GENDER, _SOURCE, _LANGUAGE = "gender", "source_type_match", "language_match"
_PHONE, _SEGMENTS = "phone_num_match", "num_enroll_segs"
_USUAL, _SRE21 = _priors(0.01, 0.005), _priors(0.01, 0.05)
_OLD_DCF = (OperatingPoint(0.01, c_miss=10),)
_CMN2_CELLS = (_SEGMENTS, _PHONE, _GENDER, "source_type")
_CMN2 = Protocol("sre18-cmn2", _USUAL, _CMN2_CELLS, {"data_source": "cmn2"})
_VAST = Protocol("sre18-vast", _priors(0.05), (), {"data_source": "vast"})

PROTOCOLS = {
    protocol.name: protocol
    for protocol in (
        Protocol("pooled", _USUAL),
        Protocol("sre24-audio", _USUAL, (_GENDER, _SOURCE, _LANGUAGE)),
        Protocol("sre24-visual", _USUAL, (_GENDER,)),
        Protocol("sre24-audio-visual", _USUAL, (_GENDER, _LANGUAGE), {_SOURCE: "N"}),
        Protocol("sre21-audio", _SRE21, (_GENDER, _SOURCE, _LANGUAGE, _PHONE)),
        Protocol("sre21-visual", _SRE21, (_GENDER,)),
        Protocol("sre21-audio-visual", _SRE21, (_GENDER, _LANGUAGE), {_SOURCE: "N"}),
        Protocol("cts-challenge", _priors(0.05), (_GENDER, _SEGMENTS), average_over="data_source"),
        Protocol("sre19-cts", _USUAL, _CMN2_CELLS),
        Protocol("sre19-audio-visual", _priors(0.05)),
        Protocol("sre18", (), subsets=(_CMN2, _VAST)),
        _CMN2,
        _VAST,
        Protocol("sre16", _USUAL, (_SEGMENTS, "language", _GENDER, _PHONE)),
        Protocol("sre10", _priors(0.001), also=_OLD_DCF, common_conditions=True),
        Protocol("sre08", _OLD_DCF, common_conditions=True),
        Protocol("voxceleb", _priors(0.05), also=_priors(0.01)),
    )
}


def find_protocol(name: str) -> Protocol:
    spelled = name.lower().replace("_", "-")
    if spelled not in PROTOCOLS:
        raise unknown_name("protocol", name, PROTOCOLS)
    return PROTOCOLS[spelled]
