"""The published models that Sameone knows, and the public data that calibrates them."""

import os
from dataclasses import dataclass
from typing import Literal
from urllib.parse import quote

_VOXBLINK2 = "CC BY-NC-SA 4.0"  # the data's; its authors allow its models for academic research only


@dataclass(frozen=True)
class Download:
    file: str
    sha256: str  # empty where none is on record: such a file is installed from disk, under its entry's name
    folder: str  # an address or, on the Hugging Face hub, `owner/repository@revision`
    served_as: str = ""  # where the publisher's address does not end in the file's name

    @property
    def page(self) -> str:
        return self.folder if "://" in self.folder else f"https://huggingface.co/{self.folder.partition('@')[0]}"

    @property
    def url(self) -> str:
        """`SAMEONE_MIRROR` names a server that holds every file under its own name."""
        if mirror := os.environ.get("SAMEONE_MIRROR"):
            return f"{mirror.rstrip('/')}/{quote(self.file)}"
        folder = self.folder
        if "://" not in folder:
            hub = os.environ.get("HF_ENDPOINT", "https://huggingface.co").rstrip("/")
            folder = f"{hub}/{folder.replace('@', '/resolve/')}"
        return f"{folder}/{quote(self.served_as or self.file)}"


@dataclass(frozen=True)
class Entry:
    name: str
    kind: Literal["voice", "activity", "face", "detector", "pose"]
    summary: str
    licence: str
    megabytes: int
    download: Download
    front_end: str = ""
    other_files: tuple[str, ...] = ()  # the sha256 of other forms that `models add` knows
    recommended: bool = False
    signature: tuple[float, ...] = ()  # how its embedding of `probes.pattern` begins

    @property
    def non_commercial(self) -> bool:
        return "-NC" in self.licence or "non-commercial" in self.licence

    @property
    def by_hand(self) -> str:
        source = f"{self.download.file} from {self.download.page}"
        return f"get {source}, and run `sameone models add FILE --name {self.name}`"


def _wespeaker(name: str, repository: str, revision: str, file: str, megabytes: int, sha256: str) -> Entry:
    prefix = "" if repository == "ecapa-tdnn512-LM" else "voxceleb-"
    download = Download(f"voxceleb_{file}.onnx", sha256, f"Wespeaker/wespeaker-{prefix}{repository}@{revision}")
    return Entry(name, "voice", f"WeSpeaker {repository}, VoxCeleb", "CC BY 4.0", megabytes, download, "wespeaker")


def _simam(depth: int, tuned: bool, megabytes: int) -> Entry:
    download = Download(f"voxblink2_samresnet{depth}{'_ft' * tuned}.onnx", "", "https://wenet.org.cn/downloads")
    summary = f"WeSpeaker SimAM-ResNet{depth}, VoxBlink2{' and VoxCeleb2' * tuned}"
    return Entry(f"simam-resnet{depth}{'-ft' * tuned}", "voice", summary, _VOXBLINK2, megabytes, download, "wespeaker")


def _redimnet2(size: str, data: str, megabytes: int, sha256: str) -> Entry:
    download = Download(
        f"{size}-{data}-lm.pt", sha256, "https://github.com/PalabraAI/redimnet2/releases/download/v1.0.0"
    )
    name, corpora, licence = ("", "VoxCeleb2", "MIT") if data == "vox2" else ("-vb2", "VoxBlink2 too", _VOXBLINK2)
    summary = f"ReDimNet2 {size.upper()}, {corpora}"
    return Entry(f"redimnet2-{size}{name}", "voice", summary, licence, megabytes, download, "redimnet2")


def _edgeface(size: str, repository: str, revision: str, file: str, megabytes: int, sha256: str) -> Entry:
    download = Download(f"edgeface_{file}.pt", sha256, f"Idiap/EdgeFace-{repository}@{revision}")
    return Entry(f"edgeface-{size}", "face", f"EdgeFace {size}", "CC BY-NC-SA 4.0", megabytes, download, "arcface")


def _insightface(loss: str, data: str) -> Entry:
    download = Download("backbone.pth", "", f"{_INSIGHTFACE}/tree/master/recognition/arcface_torch")
    summary = f"InsightFace iResNet-100, {loss} on {data}"
    return Entry(f"iresnet100-{loss.lower()}", "face", summary, "non-commercial", 261, download, "arcface")


def _mtcnn(stage: str, megabytes: int, sha256: str) -> Entry:
    download = Download(f"{stage}.pt", sha256, f"{_FACENET}/raw/787da06/data")
    return Entry(f"mtcnn-{stage}", "detector", f"MTCNN's {stage[0].upper()}-Net", "MIT", megabytes, download, stage)


_INSIGHTFACE, _FACENET = "https://github.com/deepinsight/insightface", "https://github.com/timesler/facenet-pytorch"
_ENTRIES = (
    Entry(
        "campplus",
        "voice",
        "3D-Speaker CAM++, Chinese and English",
        "Apache-2.0",
        28,
        Download(
            "3dspeaker_speech_campplus_sv_zh_en_16k-common_advanced.onnx",
            "aa3cfc16963a10586a9393f5035d6d6b57e98d358b347f80c2a30bf4f00ceba2",
            "csukuangfj/speaker-embedding-models@0743f301363dec56491a490f6d6cbc9d67f9a3bf",
        ),
        front_end="3d-speaker",
        other_files=("92f29b94e6948786a26778c9e302525d185bb08c8b9f5252ed98776902840199",),
        recommended=True,
        signature=(-0.394, 0.247, 0.264, -0.438, -0.249, -0.126, 0.524, -0.216),
    ),
    Entry(
        "silero",
        "activity",
        "Silero voice activity detector",
        "MIT",
        2,
        Download(
            "silero_vad.onnx",
            "1a153a22f4509e292a94e67d6f9b85e8deb25b4988682b7e174c65279d8788e3",
            "https://github.com/snakers4/silero-vad/raw/7e30209a3e901f9842f81b225f3e93d8199902b1/src/silero_vad/data",
        ),
        other_files=("9ccdacc4719d8aa7e45a77536bfabec45a03ba1f2fad5e241ab4060b24238a85",),
        recommended=True,
    ),
    Entry(
        "sface", "face", "SFace, from the OpenCV zoo", "Apache-2.0", 39,
        Download(
            "face_recognition_sface_2021dec.onnx",
            "0ba9fbfa01b5270c96627c4ef784da859931e02f04419c829e83484087c34e79",
            "opencv/face_recognition_sface@3d7082438a6e4551e840c9b2bb60b71e8da4b524",
        ),
        front_end="sface",
        other_files=(  # int8bq and int8
            "fb143eea07838aa532d1c95df5f69899974ea0140e1fba05e94204be13ed74ee",
            "2b0e941e6f16cc048c20aee0c8e31f569118f65d702914540f7bfdc14048d78a",
        ),
        recommended=True,
    ),
    Entry(
        "yunet", "detector", "YuNet face detector, from the OpenCV zoo", "MIT", 1,
        Download(
            "face_detection_yunet_2023mar.onnx",
            "8f2383e4dd3cfbb4553ea8718107fc0423210dc964f9f4280604804ed2552fa4",
            "opencv/face_detection_yunet@3cc26e7f1014a5ee5d74a42acee58bafc9d0a310",
        ),
        front_end="yunet",
        other_files=(  # int8bq, int8 and 2026may
            "49f000ec501fef24739071fc7e68267d32209045b6822c0c72dce1da25726f10",
            "d0405ddda91a261af340e087219dfbac26cea1575aab2ccb7f2ed41e20708a82",
            "ebafce4e3c118d6554634be5c27ab333b4c047a9a8c3faf1d7cf93101c22f0f0",
        ),
        recommended=True,
    ),
    _wespeaker(
        "resnet34", "resnet34", "ff1ac5bca8ef11e90662b879aa923979e0bd277b", "resnet34", 27,
        "9fea6516d7ad6bf0a76c7689f5a49b65d330fad6dde96c91bb4435ffbfe056a1",
    ),
    _wespeaker(
        "resnet34-lm", "resnet34-LM", "f0c48c298fd835726c27956a5d617bad7115627e", "resnet34_LM", 27,
        "7bb2f06e9df17cdf1ef14ee8a15ab08ed28e8d0ef5054ee135741560df2ec068",
    ),
    _wespeaker(
        "resnet152-lm", "resnet152-LM", "4adba1525a6c9d5fff74b6df43a6ec97a86c4112", "resnet152_LM", 79,
        "5b734353b4b410e222bbd124dd095537642237ad895727d18a3b9fee330262a8",
    ),
    _wespeaker(
        "resnet221-lm", "resnet221-LM", "26732f43821f238bfb258c5ef54924a798e62118", "resnet221_LM", 95,
        "e6b8c14c022288ca186de39f038a9bd9404be4f174ac8a6a3b8dbf229c8f607d",
    ),
    _wespeaker(
        "resnet293-lm", "resnet293-LM", "6e6bffe5bf3d772a1f143dc6dbfea58a0799ea83", "resnet293_LM", 114,
        "dbb1ccc7754caff552ebc46347a51aaee2669bb24efc740e665d1a1133d20e98",
    ),
    _wespeaker(
        "campplus-voxceleb-lm", "campplus-LM", "c5e01c6fcffcce160861e7e79782828320192b5c", "CAM++_LM", 29,
        "1068e4ac3a76bb9c769e6816ef30bf89363f6e966f1d938210cb8ed4038f8e93",
    ),
    _wespeaker(
        "ecapa512-lm", "ecapa-tdnn512-LM", "a2f3dcb1c8702caccc7a55ceb57f5e8d1842112b", "ECAPA512_LM", 25,
        "d71b85d9b48058ef68004f04f1b78acebefb9dfcf542e19b976a12a5ad1f10b0",
    ),
    _wespeaker("ecapa1024-lm", "ecapa-tdnn1024-LM", "main", "ECAPA1024_LM", 59, ""),
    _redimnet2("b2", "vox2", 15, "0545a29679a87fe1c662d2bbd05e3b3fe0d1b392832729abaa135e4079a2f77a"),
    _redimnet2("b3", "vox2", 17, "02d14efdc184573873b5c3f62bea847fcdb6919fbba19a8da7af7c1ba36b76a2"),
    _redimnet2("b6", "vox2", 50, "bc45f032099f3c9f0fb6ad756bca23daeeba456d00c515056e388824ef36f41b"),
    _redimnet2("b6", "vb2+vox2_v0", 50, "e0a7d340a92f798720d1208949aa6a6bd0cddcb0ba7d4cec33596a17a484e6a2"),
    *(_simam(depth, tuned, megabytes) for depth, megabytes in ((34, 101), (100, 201)) for tuned in (False, True)),
    Entry(
        "voxblink2-resnet293", "voice", "VoxBlink2's own SimAM-ResNet293", _VOXBLINK2, 396,
        Download("model_pt.pt", "", "https://github.com/VoxBlink2/ScriptsForVoxBlink2"), "voxblink2",
    ),
    Entry(
        "kaldi-sre16", "voice", "Kaldi's SRE16 x-vector, 8 kHz", "not stated; LDC data", 17,
        Download("final.raw", "", "https://kaldi-asr.org/models/3/0003_sre16_v2_1a.tar.gz"), "kaldi-sre16",
    ),
    _edgeface(
        "base", "Base", "2944a63d6a73efb3754c553e119b57fe7e54a179", "base", 73,
        "95861c09b22810136f43ec98845e7f09bfc3c43f5a804984a7bd2eac20abc30c",
    ),
    _edgeface(
        "s", "S-GAMMA", "a1c171036159e94bd4c766088370a37d0899d31f", "s_gamma_05", 15,
        "dc59abda2e8580399fd115a1eeb07e1f21156196db604b884407bcf0f17efb07",
    ),
    _edgeface(
        "xs", "XS-GAMMA", "735c1b59bdc798260e56f12533fddfe8a8c4c568", "xs_gamma_06", 7,
        "5ae7504cd9aee0a5d52c2115fd2eb66b0985dd1730f40134b5854e0cb658ce16",
    ),
    _edgeface(
        "xxs", "XXS", "e710f4647ac4dde011c13f82224539d24800ab92", "xxs", 5,
        "5b6bac48ea660aca185be8a8ac934db2093b51259461721da53c468230bc24c9",
    ),
    Entry(
        "auraface", "face", "AuraFace, an iResNet-100", "Apache-2.0", 261,
        Download(
            "glintr100.onnx", "a7933ea5330113b01c9b60351d8f4c33003f145d8470ac5f0e52ee2effe25c60",
            "fal/AuraFace-v1@af6d057c9b0ec4071d4c49c80e3539258798b609",
        ),
        "arcface",
    ),
    _insightface("ArcFace", "MS1MV3"),
    _insightface("CosFace", "Glint360K"),
    Entry(
        "glintr100", "face", "InsightFace iResNet-100, from antelopev2.zip", "non-commercial", 261,
        Download("glintr100.onnx", "", f"{_INSIGHTFACE}/releases/tag/v0.7"), "arcface",
        ("4ab1d6435d639628a6f3e5008dd4f929edf4c4124b1a7169e1048f9fef534cdf",),
    ),
    Entry(
        "voxblink2-face", "face", "VoxBlink2's iResNet-50", _VOXBLINK2, 174,
        Download("ckpt/face_model", "", "https://github.com/VoxBlink2/ScriptsForVoxBlink2"), "arcface",
    ),
    Entry(
        "facenet", "face", "FaceNet, VGGFace2", "MIT", 112,
        Download(
            "20180402-114759-vggface2.pt", "281cebca8662831adb987a874bdcb36e73f5b1c6dc5ee5878f305e985625d99b",
            f"{_FACENET}/releases/download/v2.2.9",
        ),
        "facenet",
    ),
    _mtcnn("pnet", 1, "a2a71925e0b9996a42f63e47efc1ca19043e69558b5c523b978d611dfae49c8f"),
    _mtcnn("rnet", 1, "bbb937de72efc9ef83b186c49f5f558467a1d7e3453a8ece0d71a886633f6a86"),
    _mtcnn("onet", 2, "165bfbe42940416ccfb977545cf0e976d5bf321f67083ae2aaaa5c764280118d"),
    Entry(
        "hopenet", "pose", "Hopenet, for head pose", "Apache-2.0 code; weights not stated", 96,
        Download("the model robust to image quality", "", "https://github.com/natanielruiz/deep-head-pose"), "hopenet",
    ),
)  # fmt: skip
CATALOGUE = {entry.name: entry for entry in _ENTRIES}

_OPENSLR = "https://www.openslr.org/resources/12"
REFERENCE_SPEECH = (
    Download("dev-clean.tar.gz", "76f87d090650617fca0cac8f88b9416e0ebf80350acb97b343a85fa903728ab3", _OPENSLR),
    Download("dev-other.tar.gz", "12661c48e8c3fe1de2c1caa4c3e135193bfb1811584f11f569dd12645aa84365", _OPENSLR),
)
REFERENCE_FACES = Download(
    "lfw.tgz",
    "055f7d9c632d7370e6fb4afc7468d40f970c34a80d4c6f50ffec63f5a8d536c0",
    "https://ndownloader.figshare.com/files",
    served_as="5976018",
)


def recognise(sha256: str) -> Entry | None:
    return next((entry for entry in CATALOGUE.values() if sha256 in (entry.download.sha256, *entry.other_files)), None)
