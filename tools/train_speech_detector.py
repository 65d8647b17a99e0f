"""Trains the speech detector that ships in the package. Needs PyTorch, mido and fluidsynth.

    python tools/train_speech_detector.py SEGMENTS.tsv NOISE_FOLDER ROOM_FOLDER SOUNDFONT.sf2

Only rows whose `split` is `train` are read. The labels come from the energy of the clean clips.
The music is random notes, played on the sound font's instruments.
"""

import csv
import os
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path

import mido
import numpy as np
import soxr
import torch

from sameone.arrays import Floats
from sameone.features import detector, synthesis
from sameone.features.augment import Augmenter
from sameone.features.spectral import FrontEnd
from sameone.features.synthesis import RATE, rms
from sameone.media.sound import Sound

SECONDS, EXAMPLES, EPOCHS, BATCH = 6, 16_000, 32, 48
COUNT = SECONDS * RATE


def load(path: Path) -> Floats:
    return Sound.of(path).read(RATE)[0]


def random_tune(seed: int, sound_font: Path) -> Floats:
    rng = np.random.default_rng(seed)
    tune = mido.MidiFile(ticks_per_beat=4)
    tempo, scale = int(rng.uniform(350_000, 800_000)), [n for n in range(30, 100) if n % 12 in (0, 2, 4, 5, 7, 9, 11)]
    instruments = [program for program in range(120) if program not in (52, 53, 54, 85, 91)]  # not the choirs
    for channel in [*range(rng.integers(1, 5)), *([9] * (rng.random() < 0.6))]:
        track, step, pace = tune.add_track(), rng.integers(len(scale)), rng.choice([1, 2, 2, 4, 8])
        track.append(mido.MetaMessage("set_tempo", tempo=tempo))
        track.append(mido.Message("program_change", channel=channel, program=int(rng.choice(instruments))))
        left = 14 * 4 * 1_000_000 // tempo
        while left > 0:
            step, ticks = np.clip(step + rng.integers(-3, 4), 0, len(scale) - 1), int(pace * rng.integers(1, 3))
            note = int(rng.choice([36, 38, 42, 46, rng.integers(35, 80)])) if channel == 9 else scale[step]
            loudness = int(rng.integers(60, 127)) * bool(rng.random() < 0.85)
            track.append(mido.Message("note_on", channel=channel, note=note, velocity=loudness))
            track.append(mido.Message("note_off", channel=channel, note=note, time=ticks))
            left -= ticks
    with tempfile.TemporaryDirectory() as folder:
        tune.save(f"{folder}/tune.mid")
        command = ["fluidsynth", "-niq", "-o", "synth.dynamic-sample-loading=1", "-r", str(RATE), "-F", "tune.wav"]
        subprocess.run([*command, str(sound_font.resolve()), "tune.mid"], cwd=folder, check=True, capture_output=True)
        return load(Path(folder, "tune.wav"))[: 2 * COUNT]


@cache
def material() -> tuple[list[Floats], Augmenter, list[Floats]]:
    table, *folders, sound_font = (Path(argument) for argument in sys.argv[1:])
    with table.open() as file:
        rows = [row for row in csv.DictReader(file, delimiter="\t") if row["split"] == "train"]
    noises, rooms = ([load(path) for path in sorted(folder.iterdir())] for folder in folders)
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        music = list(pool.map(random_tune, range(400), [sound_font] * 400))
    return [load(table.parent / row["path"]) for row in rows], Augmenter(noises, rooms), music


def spoken_frames(clean: Floats) -> Floats:
    """Frames well above the clip's quiet floor and near its peak, widened by 50 ms."""
    level = 10 * np.log10(FrontEnd(snip_edges=False).analyse(clean)[0][:, 4:].sum(axis=1) + 1e-12)
    quiet, loud = np.percentile(level, [5, 97])
    smooth = np.convolve(level > max(loud - 38, min(quiet + 11, loud - 15)), np.ones(5), "same") >= 3
    return (np.convolve(smooth, np.ones(11), "same") > 0).astype(np.float32)


def other_sound(rng: np.random.Generator) -> Floats:
    _, augmenter, music = material()
    if rng.random() < 0.35:
        sound = np.resize(music[rng.integers(len(music))][rng.integers(COUNT // 2) :], COUNT * 2)
    else:
        makers = (augmenter.noise, synthesis.music, synthesis.ringing, synthesis.hum)
        sound = makers[rng.choice(4, p=(0.55, 0.2, 0.18, 0.07))](rng, COUNT * 2)
    sound = soxr.resample(sound, RATE, RATE * rng.uniform(0.6, 1.5))[:COUNT]
    return sound / rms(sound)


def example(seed: int) -> tuple[Floats, Floats]:
    rng = np.random.default_rng(seed)
    clips, augmenter, _ = material()
    sound, labels = other_sound(rng), np.zeros(COUNT // 160, np.float32)
    if rng.random() < 0.65:
        clip = soxr.resample(clips[rng.integers(len(clips))], RATE, RATE * rng.uniform(0.8, 1.2))
        spoken = spoken_frames(clip)[: len(clip) // 160]
        length = min(len(spoken), len(labels), rng.choice([rng.integers(40, 200), 600, 600]))
        source, start = rng.integers(len(spoken) - length + 1), rng.integers(len(labels) - length + 1)
        labels[start : start + length] = spoken[source : source + length]
        during = slice(start * 160, (start + length) * 160)
        beneath = 10 ** (-rng.choice([rng.uniform(2, 25), rng.uniform(15, 70)]) / 20)
        # Either one background throughout, or a loud one that stops for the speech, as hold music does.
        gains = np.full(COUNT, rng.choice([beneath, beneath, 0, rng.uniform(0.1, 2)]), np.float32)
        gains[during] = beneath
        sound = sound * gains
        sound[during] += clip[source * 160 : (source + length) * 160] / rms(clip)
    elif rng.random() < 0.4:
        sound[rng.integers(COUNT // 10, COUNT) :] *= rng.choice([0, 0.01])
        sound = np.roll(sound, rng.integers(COUNT)) + rng.choice([0, 0.003, 0.3]) * other_sound(rng)
    if rng.random() < 0.45:
        sound = augmenter.in_room(sound, rng)
    sound = synthesis.coloured(sound, rng, rng.uniform(0, 5), rng.uniform(-2, 2))
    if rng.random() < 0.15:
        sound = np.tanh(sound / rms(sound) * rng.uniform(0.2, 1.5))
    if rng.random() < 0.4:
        sound = augmenter.by_telephone(sound, rng)
    inputs = detector.detector_inputs(FrontEnd().analyse(sound / rms(sound))[0])
    return inputs.astype(np.float16), labels[1::2][: len(inputs)]


class Detector(torch.nn.Module):
    def __init__(self, inputs: int, width: int = 48) -> None:
        super().__init__()
        self.first, self.last = torch.nn.Conv1d(inputs, width, 1), torch.nn.Conv1d(width, 1, 1)
        self.middle = torch.nn.ModuleList(
            torch.nn.Conv1d(width, width, 3, padding=dilation, dilation=dilation) for dilation in detector.DILATIONS
        )

    def forward(self, inputs: torch.Tensor) -> torch.Tensor:
        x = self.first(inputs.transpose(1, 2)).relu()
        for layer in self.middle:
            x = x + layer(x).relu()
        return self.last(x)[:, 0]


def main() -> None:
    material()
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        inputs, labels = (
            torch.tensor(np.stack(column)) for column in zip(*pool.map(example, range(EXAMPLES)), strict=True)
        )
    torch.manual_seed(0)
    print("examples made", flush=True)
    network = Detector(inputs.shape[2])
    optimiser = torch.optim.AdamW(network.parameters(), weight_decay=0.05)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 4e-3, total_steps=EPOCHS * -(-EXAMPLES // BATCH))
    for epoch in range(EPOCHS):
        losses = []
        for rows in torch.randperm(EXAMPLES).split(BATCH):
            length = int(torch.randint(40, 500, ()).clamp(max=inputs.shape[1]))  # short files must work too
            start = int(torch.randint(inputs.shape[1] - length + 1, ()))
            frames = slice(start, start + length)
            logits = network(inputs[rows, frames].float())
            loss = torch.nn.functional.binary_cross_entropy_with_logits(logits, labels[rows, frames])
            optimiser.zero_grad()
            loss.backward()
            torch.nn.utils.clip_grad_norm_(network.parameters(), 1.0)
            optimiser.step()
            schedule.step()
            losses.append(loss.item())
        print(f"epoch {epoch + 1}: loss {np.mean(losses):.4f}", flush=True)
    np.savez(detector.WEIGHTS, **{name: value.numpy() for name, value in network.state_dict().items()})


if __name__ == "__main__":
    main()
