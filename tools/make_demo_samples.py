"""Makes the demo's synthetic recordings. It needs `pip install piper-tts huggingface_hub soundfile soxr`.

Three Piper voices, each trained on public-domain LibriVox readings, are played at three speeds to make nine voices.
"""

import shutil
from pathlib import Path

import numpy as np
import soundfile
import soxr
from huggingface_hub import hf_hub_download
from piper import PiperVoice

OUTPUT = Path(__file__).parent.parent / "src/sameone/workflows/samples"
VOICES = {"a": "en_US-ljspeech-medium", "b": "en_GB-cori-high", "c": "en_US-john-medium"}
SPEEDS = (1.0, 0.87, 1.14)
OPENINGS = (
    "I rang the office twice this morning, but nobody there could tell me when the parcel had left the depot.",
    "The bridge is closed until Thursday, so you will have to come round by the old mill and along the river.",
    "We counted forty-two boxes in the yard, which is six fewer than the number written on the driver's sheet.",
    "My sister says that the weather should turn by the weekend, although she has been wrong about it before.",
    "Please bring the blue folder with you, and check that all of the pages are signed before you set off.",
)
ENDINGS = (
    "If anything changes, leave a message, and I shall call you back as soon as the meeting is over.",
    "It would be a great help if you could jot that down, because I am sure to forget it by this evening.",
    "Otherwise there is very little news, except that the garden has been full of pigeons all week.",
    "Do let the others know as well, since they usually hear about these things a day too late.",
    "Anyway, thank you for your patience, and I hope that the rest of your journey goes smoothly.",
)


def voice_named(name: str) -> PiperVoice:
    locale, speaker, quality = name.split("-")
    files = [
        hf_hub_download("rhasspy/piper-voices", f"en/{locale}/{speaker}/{quality}/{name}.{end}")
        for end in ("onnx", "onnx.json")
    ]
    return PiperVoice.load(*files)


def main() -> None:
    shutil.rmtree(OUTPUT, ignore_errors=True)
    for letter, name in VOICES.items():
        voice = voice_named(name)
        for number, speed in enumerate(SPEEDS, 1):
            (folder := OUTPUT / f"synthetic-{letter}{number}").mkdir(parents=True)
            for take in range(4):
                text = f"{OPENINGS[(take + number) % 5]} {ENDINGS[(take + ord(letter)) % 5]}"
                samples = np.concatenate([chunk.audio_float_array for chunk in voice.synthesize(text)])
                rate = 8000 if take == 3 else 16_000  # the last is as narrow as a telephone
                samples = soxr.resample(samples * 0.7, voice.config.sample_rate * speed, rate)
                soundfile.write(
                    folder / f"{take + 1}.opus", samples, rate, "OPUS", format="OGG", compression_level=0.93
                )


if __name__ == "__main__":
    main()
