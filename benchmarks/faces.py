"""Faces: speed beside OpenCV with the same weights, and accuracy on real photos and clips."""

import io
import itertools
from functools import cache

import av
import numpy as np
import resources
from accuracy import package
from common import CORES, SAMEONE, WORK, fastest, install, install_faces, peak_gigabytes, peer
from PIL import Image, ImageEnhance, ImageFilter

import sameone
from sameone.corpus.trials import read_trials
from sameone.metrics.detection import Ranking, cllr, log_losses
from sameone.models.vision_files import repair

DECISIVE = np.log(100)


@cache
def opencv_files():
    for name in (resources.YUNET, resources.SFACE):
        repair(resources.weights(name), WORK / name)
    return WORK / resources.YUNET, WORK / resources.SFACE


def race(title, paths, *options, rates=(2,), rounds=2):
    install_faces()
    table = resources.write_table(WORK / "faces.tsv", [{"segmentid": n, "path": path} for n, path in enumerate(paths)])
    splits = sorted({(min(CORES, len(paths)), 1), (1, CORES)})
    theirs = [[*peer("opencv.py"), *opencv_files(), table, rate, *split] for rate in rates for split in splits]
    ours, *times = fastest(
        [[*SAMEONE, "embed", table, "--modality", "face", "-o", "faces.npz", *options], *theirs], rounds
    )
    for rate, best in zip(rates, np.reshape(times, (len(rates), -1)).min(axis=1), strict=True):
        print(f"{title}: {ours:.2f} s; OpenCV{'' if rate else ' on every frame'} {best:.2f} s; ratio {best / ours:.2f}")


def photos():
    rows = resources.table("faces")
    race(f"{len(rows):,} photos", [row["path"] for row in rows])
    for number, row in enumerate(rows[:20]):
        Image.open(row["path"]).crop((0, 31, 250, 219)).resize((4032, 3024)).save(
            WORK / f"large-{number}.jpg", quality=92
        )
    race("20 photos of 12 megapixels", [WORK / f"large-{number}.jpg" for number in range(20)], rounds=1)


@cache
def full_hd(group):
    """The real clips, cut together and enlarged, with grain. `group` is the frames from one key frame to the next."""
    path, rng = WORK / f"1080p-{group}.mp4", np.random.default_rng(0)
    grain = [rng.integers(0, 5, (1080, 1920), np.uint8) for _ in range(7)]
    if not path.exists():
        with av.open(path, "w") as output:
            track = output.add_stream("libx264", rate=30, options={"preset": "veryfast", "g": str(group), "b": "8M"})
            track.width, track.height = 1920, 1080
            clips = (av.open(row["path"]).decode(video=0) for row in resources.table("av"))
            for number, frame in enumerate(itertools.chain.from_iterable(clips)):
                planes = frame.reformat(1920, 1080, "yuv420p").to_ndarray()
                planes[:1080] = np.minimum(planes[:1080], 250) + grain[number % 7]
                output.mux(track.encode(av.VideoFrame.from_ndarray(planes, "yuv420p")))
            output.mux(track.encode(None))
    return path


def videos():
    race(
        "The SRE package's eval videos", sorted((package() / "eval/data/test").glob("*.mp4")), "--appearances", rounds=1
    )
    race("The 17 real clips", [row["path"] for row in resources.table("av")], "--appearances")
    race("Those ten times over", [row["path"] for row in resources.table("av")] * 10, "--appearances", rounds=1)
    race("1080p, a key frame every 250", [full_hd(250)] * 2, "--appearances", rounds=1)
    race("1080p, a key frame every second", [full_hd(30)] * 2, "--appearances", rounds=1)
    race("One 1080p video, a key frame every 250", [full_hd(250)], "--appearances", rates=(2, 0), rounds=1)


def long_video():
    install_faces()
    for minutes in (6, 60):
        with av.open(WORK / "long.mkv", "w") as output, av.open(full_hd(30)) as source:
            track, packets = (
                output.add_stream_from_template(source.streams.video[0]),
                [each for each in source.demux() if each.size],
            )
            step, base, offset = source.streams.video[0].duration, source.streams.video[0].time_base, 0
            while offset * base < minutes * 60:
                for packet in packets:
                    copy = av.Packet(bytes(packet))
                    copy.pts, copy.dts, copy.time_base = packet.pts + offset, packet.dts + offset, base
                    copy.stream, copy.is_keyframe = track, packet.is_keyframe
                    output.mux(copy)
                offset += step
        seconds, gigabytes = peak_gigabytes(*SAMEONE, "embed", "long.mkv", "--appearances", "-o", "long.npz")
        print(f"{minutes} minutes of 1080p: {seconds:.1f} s, {gigabytes:.2f} GB")
    (WORK / "long.mkv").unlink()


def scored(pairs, data):
    lines = (f"{one}\t{other}\t{int(target)}\n" for one, other, target in pairs)
    (WORK / "pairs.tsv").write_text("modelid\tsegmentid\ttargettype\n" + "".join(lines))
    llrs = sameone.score(WORK / "models/sface/system", WORK / "pairs.tsv", data).scores
    return llrs, read_trials(WORK / "pairs.tsv", "key").targets()


def lfw():
    """Raw cosines of each photo's main face, at the threshold that the OpenCV zoo publishes."""
    install_faces()
    found = sameone.embed(resources.shared("data/faces/lfw_fold1_segments.tsv"))
    unit = dict(zip(found.ids, found.vectors / np.linalg.norm(found.vectors, axis=1, keepdims=True), strict=True))
    pairs = resources.table("faces", "lfw_fold1_pairs.tsv")
    right = sum(
        row["segmentid1"] in unit
        and row["segmentid2"] in unit
        and (unit[row["segmentid1"]] @ unit[row["segmentid2"]] >= 0.363) == (row["targettype"] == "target")
        for row in pairs
    )
    print(f"{right} of {len(pairs)} pairs, {100 * right / len(pairs):.2f} %; photos without a face: {found.empty}")


def real_clips():
    install()
    install_faces()
    outcomes = {True: [], False: []}
    for one, other in itertools.combinations(resources.table("av"), 2):
        answer = sameone.verify(one["path"], other["path"])
        outcomes[one["subjectid"] == other["subjectid"]].append((answer.face.llr, answer.decision))
    for target, found in outcomes.items():
        llrs, decisions = zip(*found, strict=True)
        counts = {name: decisions.count(name) for name in ("same", "different", "inconclusive")}
        print(
            f"{len(found)} {'true pairs' if target else 'strangers'}: face LLRs {min(llrs):.1f} to {max(llrs):.1f};",
            counts,
        )


def compressed(image, quality):
    image.save(stored := io.BytesIO(), "JPEG", quality=quality)
    return Image.open(stored)


def degraded():
    """A clean photo against a poor one of the eval people, with damage of other strengths than calibration's."""
    install_faces()
    rows = [row for row in resources.table("faces") if row["split"] == "eval"]
    damage = {
        "clean": lambda image: image,
        "small, 14 pixels between the eyes": lambda image: image.resize((85, 85)),
        "small, 8 pixels": lambda image: image.resize((50, 50)),
        "blurred": lambda image: image.filter(ImageFilter.BoxBlur(4)),
        "dark": lambda image: ImageEnhance.Brightness(image).enhance(0.08),
        "compressed": lambda image: compressed(image.resize((160, 160)), 6),
    }
    pairs = [
        (a["segmentid"], f"poor{b['segmentid']}", a["subjectid"] == b["subjectid"])
        for a in rows
        for b in rows
        if a is not b and a["gender"] == b["gender"]
    ]
    (WORK / "poor").mkdir(exist_ok=True)
    for name, harm in damage.items():
        for row in rows:
            harm(Image.open(row["path"])).save(WORK / "poor" / f"poor{row['segmentid']}.jpg", quality=90)
        llrs, targets = scored(pairs, [resources.write_table(WORK / "clean.tsv", rows), WORK / "poor"])
        least = Ranking(llrs, targets).curve().hull().bin_cllr()
        shares = 100 * np.mean(llrs[~targets] >= DECISIVE), 100 * np.mean(llrs[targets] <= -DECISIVE)
        line = "{}: LLR {:.1f} and {:.1f}; Cllr {:.3f}, at best {:.3f}; {:.3f} % false same, {:.2f} % different"
        print(
            line.format(
                name,
                llrs[targets].mean(),
                llrs[~targets].mean(),
                cllr(log_losses(llrs, targets), targets),
                least,
                *shares,
            )
        )
