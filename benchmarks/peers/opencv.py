"""YuNet and SFace through OpenCV: `opencv.py DETECTOR RECOGNISER TABLE FRAMES_A_SECOND PROCESSES THREADS`.

Of a photo it embeds the face nearest the middle, and of a video every face. 0 frames a second means all of them.
"""

import csv
import sys
from functools import partial
from multiprocessing import Pool

import cv2
import numpy as np


def start(detector_file, recogniser_file, threads):
    global detector, recogniser
    cv2.setNumThreads(threads)
    detector = cv2.FaceDetectorYN.create(detector_file, "", (320, 320), 0.7)
    recogniser = cv2.FaceRecognizerSF.create(recogniser_file, "")


def faces_in(picture):
    detector.setInputSize(picture.shape[1::-1])
    found = detector.detect(picture)[1]
    return [] if found is None else list(found)


def embedded(picture, faces):
    return [recogniser.feature(recogniser.alignCrop(picture, face)).ravel() for face in faces]


def embed(path, rate):
    if path.endswith(".jpg"):
        picture = cv2.imread(path)
        middle = np.array(picture.shape[1::-1]) / 2
        faces = sorted(faces_in(picture), key=lambda face: np.linalg.norm(face[:2] + face[2:4] / 2 - middle))
        return embedded(picture, faces[:1])
    video, vectors, number = cv2.VideoCapture(path), [], 0
    step = round(video.get(cv2.CAP_PROP_FPS) / rate) if rate else 1
    while video.grab():
        if number % step == 0:
            picture = video.retrieve()[1]
            vectors += embedded(picture, faces_in(picture))
        number += 1
    return vectors


if __name__ == "__main__":
    DETECTOR, RECOGNISER, TABLE, RATE, PROCESSES, THREADS = *sys.argv[1:4], *map(int, sys.argv[4:])
    with open(TABLE, newline="") as file:
        paths = [row["path"] for row in csv.DictReader(file, delimiter="\t")]
    with Pool(PROCESSES, start, (DETECTOR, RECOGNISER, THREADS)) as pool:
        np.save(
            "opencv.npy",
            [
                each
                for vectors in pool.map(partial(embed, rate=RATE), paths, max(1, len(paths) // 100))
                for each in vectors
            ],
        )
