"""The server and its page, through real sockets and a real browser."""

import io
import os
import shutil
import socket
import time
from pathlib import Path
from urllib.parse import urlsplit

import httpx
import numpy as np
import pytest
import resources
import soundfile
from helpers import film, load, sphere, wait_until
from PIL import Image
from serving import served

import sameone

NAME = '<img src=x onerror="document.title=1"> Zoë'


@pytest.fixture(scope="module")
def server(voices, sface, face_rows, tmp_path_factory):
    root = tmp_path_factory.mktemp("served")
    (root / "archive").mkdir()
    call = (np.concatenate([load(voices.bea_later, 8000), load(voices.ann_later, 8000)]) * 30_000).astype("<i2")
    sphere(
        root / "archive/<b>call.sph",
        call.tobytes(),
        channel_count=1,
        sample_rate=8000,
        sample_n_bytes=2,
        sample_byte_format="01",
        sample_count=len(call),
    )
    frames = [Image.open(row["path"]) for row in (face_rows[-1], face_rows[0])]
    film(root / "archive/clip.mp4", [frames[0]] * 6 + [frames[1]] * 8, rate=2)
    sameone.index(root / "archive", gallery=root / "gallery")
    limits = "--max-megabytes", 2, "--max-seconds", 60, "--queue", 1, "--jobs", 1
    with served("--gallery", root / "gallery", *limits) as running:
        running.root = root
        yield running


def upload(path):
    return Path(path).name, Path(path).read_bytes()


def refused(response):
    error = response.json()["error"]
    assert (error.keys(), error["status"]) == ({"status", "cause", "message"}, response.status_code)
    return response.status_code, error["message"]


def test_the_server_gives_the_librarys_answers(server, voices):
    post, gallery = server.client.post, server.root / "gallery"
    answer = post(
        "/verify", files=[("enroll", upload(voices.ann)), ("test", upload(voices.ann_later))], data={"times": "0-4"}
    ).json()
    assert answer["llr"] == pytest.approx(sameone.verify(voices.ann, f"{voices.ann_later}::times=0-4").llr, abs=1e-5)
    embedded = post("/embed", files={"file": upload(voices.ann)}).json()
    np.testing.assert_allclose(embedded["embeddings"], sameone.embed(voices.ann).vectors, atol=1e-5)
    assert post("/enroll", files={"file": upload(voices.ann)}, data={"name": "a/b"}).json()["voice_samples"] == 1
    assert Path(voices.ann).read_bytes()[900:990] not in gallery.read_bytes()
    assert post("/verify", files={"test": upload(voices.ann_later)}, data={"name": "a/b"}).json()["decision"] == "same"
    assert post("/identify", files={"file": upload(voices.ann_later)}).json()["name"] == "a/b"
    (hit,) = post("/search", data={"name": "a/b"}).json()["matches"]
    assert hit["llr"] == pytest.approx(sameone.search(voices.ann, gallery=gallery).matches[0].llr, abs=1e-5)
    assert post("/forget", data={"name": "a/b"}).json() == {
        "name": "a/b",
        "appearances": int(hit["decision"] == "same"),
        "purged": 0,
    }
    assert server.client.get("/people").json() == {"people": []}
    assert server.client.get("/health").json()["models"] == {"voice": "campplus", "face": "sface"}
    assert 'sameone_requests_total{route="/verify",status="200"} 2.0' in server.client.get("/metrics").text


def test_every_route_needs_the_token_and_no_other_site_can_call(server):
    routes = server.client.get("/openapi.json").json()["paths"]
    assert routes.keys() >= {"/verify", "/embed", "/enroll", "/identify", "/search", "/forget", "/health", "/metrics"}
    for path, methods in {**routes, "/openapi.json": ["get"]}.items():
        for token in ("", "Bearer", "Bearer wrong", f"Basic {server.token}"):
            response = server.client.request(
                next(iter(methods)), path.replace("{appearance}", "1"), headers={"authorization": token}
            )
            assert refused(response)[0] == 401
    for header in (
        {"host": "evil.example"},
        {"origin": "http://evil.example"},
        {"origin": "null"},
        {"origin": "http://127.0.0.1:1"},
        {"sec-fetch-site": "cross-site"},
    ):
        assert refused(server.client.get("/people", headers=header))[0] == 403
    assert server.client.get("/people", headers={"origin": server.address.rstrip("/")}).status_code == 200
    assert urlsplit(server.address).hostname == "127.0.0.1"


def test_a_bad_request_names_its_cause_and_opens_no_path(server, voices):
    post, good = server.client.post, upload(voices.ann)
    soundfile.write(long := io.BytesIO(), np.zeros(8000 * 65), 8000, format="FLAC")
    cases = [
        (post("/verify", files={"enroll": good}), 422, "test: field required"),
        (post("/verify", data={"enroll": voices.ann, "test": voices.ann}), 422, "an uploaded file, not a path"),
        (post("/forget", json={"name": "Ann"}), 422, "not JSON"),
        (post("/verify", files={"test": good}), 400, "no recording to enroll"),
        (post("/verify", files={"enroll": good, "test": (voices.ann, b"text")}), 400, "not a sound"),
        (
            post("/verify", files={"enroll": good, "test": good}, data={"times": "soon"}),
            400,
            "not a list of time ranges",
        ),
        (post("/verify", files={"enroll": good, "test": good}, data={"same_above": "nan"}), 422, "finite"),
        (
            post("/embed", files={"file": ("list.m3u8", f"#EXTM3U\n#EXTINF:1,\n{voices.ann}\n".encode())}),
            400,
            "not a sound",
        ),
        (post("/embed", files={"file": ("long.flac", long.getvalue())}), 413, "limit of 60 seconds"),
        (post("/embed", files={"file": ("large", bytes(2_100_000))}), 413, "limit of 2 MB"),
        (
            post(
                "/embed",
                content=iter(
                    [b"--x\r\nContent-Disposition: form-data; name=file; filename=a\r\n\r\n", bytes(2_100_000)]
                ),
                headers={"content-type": "multipart/form-data; boundary=x"},
            ),
            413,
            "limit of 2 MB",
        ),
        (post("/embed", content=b"oops", headers={"content-type": "multipart/form-data"}), 400, "boundary"),
        (post("/search", data={"name": voices.ann}), 404, "nobody is enrolled"),
        (post("/enroll", files={"file": good}, data={"name": "a\0b"}), 400, "control characters"),
        (post("/forget", data={"nam": "x"}), 422, "name: field required"),
        (server.client.get("/verify"), 405, "Not Allowed"),
        (server.client.get("/media/999/sound"), 404, "no such appearance"),
        (server.client.get("/media/..%2f..%2fgallery/video"), 404, "Not Found"),
    ]
    for response, status, words in cases:
        assert (refused(response)[0], words in refused(response)[1]) == (status, True), response.text
    assert server.client.get("/health").status_code == 200


def test_under_overload_it_answers_503_at_once(server, voices):
    place = urlsplit(server.address)
    head = f"POST /embed HTTP/1.1\r\nhost: {place.netloc}\r\nauthorization: Bearer {server.token}\r\n"
    head += "content-type: multipart/form-data; boundary=x\r\ncontent-length: 99\r\n\r\n"
    with (
        socket.create_connection((place.hostname, place.port)) as one,
        socket.create_connection((place.hostname, place.port)) as two,
    ):
        for slow in (one, two):
            slow.sendall(head.encode())
        wait_until(lambda: "sameone_requests_in_hand 2.0" in server.client.get("/metrics").text)
        response = server.client.post("/embed", files={"file": upload(voices.ann)})
        assert (refused(response)[0], response.headers["retry-after"]) == (503, "1")
    wait_until(lambda: server.client.post("/embed", files={"file": upload(voices.ann)}).status_code == 200)


def test_a_ticket_opens_one_hit_and_only_the_file_that_was_indexed(voices, tmp_path):
    (tmp_path / "archive").mkdir()
    indexed = Path(shutil.copy(voices.ann_later, tmp_path / "archive"))
    sameone.index(indexed.parent, gallery=tmp_path / "gallery")
    with (
        served("--gallery", tmp_path / "gallery") as server,
        httpx.Client(base_url=server.address, trust_env=False) as player,
    ):
        (hit,) = server.client.post("/search", files={"file": upload(voices.ann)}).json()["matches"]
        heard, _ = soundfile.read(io.BytesIO(player.get(f"/media/{hit['id']}/sound?ticket={hit['ticket']}").content))
        np.testing.assert_allclose(heard, load(indexed)[round(hit["start"] * 16_000) :], atol=1e-4)
        later = f"{int(time.time()) + 99_999}-{hit['ticket'].partition('-')[2]}"
        for path in (
            f"/media/{hit['id'] + 1}/sound?ticket={hit['ticket']}",
            f"/people?ticket={hit['ticket']}",
            f"/media/{hit['id']}/sound?ticket={later}",
        ):
            assert refused(player.get(path))[0] == 401
        indexed.unlink()
        indexed.symlink_to(tmp_path / "gallery")
        assert refused(server.client.get(f"/media/{hit['id']}/video"))[0] == 410


@pytest.fixture(scope="module")
def browser(voices, tmp_path_factory):
    from playwright.sync_api import sync_playwright

    if not (chromium := shutil.which("chromium")):
        raise resources.Unavailable("needs Chromium on the PATH")
    soundfile.write(
        microphone := tmp_path_factory.mktemp("microphone") / "ann.wav", load(voices.ann_later, 48_000), 48_000
    )
    fake = [
        "--use-fake-ui-for-media-stream",
        "--use-fake-device-for-media-stream",
        f"--use-file-for-fake-audio-capture={microphone}",
    ]
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(
            executable_path=chromium, args=[*fake, "--disable-background-networking", "--disable-component-update"]
        )


@pytest.fixture
def page(browser, server):
    page, faults = browser.new_page(viewport={"width": 360, "height": 740}), []
    page.on("pageerror", faults.append)
    page.on("request", lambda request: request.url.startswith((server.address, "data:")) or faults.append(request.url))
    page.goto(server.link)
    yield page
    assert (faults, page.title()) == ([], "Sameone")
    page.close()


def looked_at(page, name):
    """It must fit a phone. `SAMEONE_SCREENSHOTS` names a folder to keep the pictures in."""
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
    if folder := os.environ.get("SAMEONE_SCREENSHOTS"):
        page.screenshot(path=Path(folder, f"{name}.png"), full_page=True)


def choose_by_keyboard(page, path):
    while page.evaluate("document.activeElement.type !== 'file' || document.activeElement.files.length"):
        page.keyboard.press("Tab")
    with page.expect_file_chooser() as chooser:
        page.keyboard.press("Enter")
    chooser.value.set_files(path)


def test_the_page_compares_by_keyboard_by_dropping_and_by_recording(page, voices):
    assert "token" not in page.url
    page.on("filechooser", lambda _: None)
    choose_by_keyboard(page, voices.ann)
    choose_by_keyboard(page, voices.ann_later)
    while page.evaluate("document.activeElement.className") != "main":
        page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    assert page.inner_text("#compare .verdict") == "Same person"
    assert "support for one person" in page.inner_text("#compare .result")
    assert page.locator("#compare .timeline i").count() >= 2
    looked_at(page, "compare")
    soundfile.write(silence := io.BytesIO(), np.zeros(4000), 8000, format="WAV")
    dropped = page.evaluate_handle(
        "bytes => { const t = new DataTransfer(); "
        "t.items.add(new File([new Uint8Array(bytes)], 'quiet.wav')); return t }",
        list(silence.getvalue()),
    )
    page.dispatch_event("[data-field=test] .drop", "drop", {"dataTransfer": dropped})
    page.click("#compare .main")
    assert "no speech was found" in page.inner_text("#compare .reason")
    page.click("[data-field=test] .record")
    page.wait_for_timeout(4000)
    page.click("[data-field=test] .record")
    page.wait_for_selector("[data-field=test] .drop:has-text('Recording'):not(:has-text('Speak'))")
    page.click("#compare .main")
    page.wait_for_selector("#compare .result:has-text('support for one person')")


def test_the_page_manages_people_and_plays_hits_from_their_moment(page, server, voices, face_rows):
    page.click("nav >> text=People")
    page.fill("#people [name=name]", NAME)
    for count, file in enumerate((voices.ann, face_rows[0]["path"])):
        page.set_input_files("#people [type=file]", file)
        page.set_checked("[name=add]", bool(count))
        page.click("button:text('Enroll')")
        page.wait_for_selector(f"#list:has-text('{count} face sample')")
    assert page.inner_text("#list strong") == NAME
    page.click("text=Who is this?")
    assert page.inner_text("#people .verdict") == NAME
    looked_at(page, "people")
    page.click("nav >> text=Search")
    page.fill("#search [name=name]", NAME)
    page.keyboard.press("Enter")
    page.click("li:has-text('<b>call.sph') button")
    page.wait_for_selector("audio")
    wait_until(lambda: page.evaluate("document.querySelector('audio').currentTime > 0"))
    assert page.evaluate("document.querySelector('audio').duration") == pytest.approx(
        len(load(voices.ann_later)) / 16_000, abs=1
    )
    page.click("li:has-text('clip.mp4') button")
    wait_until(lambda: page.evaluate("document.querySelector('video')?.readyState > 1"))
    assert page.evaluate("document.querySelector('video').currentTime") >= 3
    looked_at(page, "search")
    page.click("nav >> text=People")
    page.click("#list button")
    page.wait_for_selector("dialog[open]")
    assert page.inner_text("#question").startswith(f"Forget {NAME}?")
    page.click("dialog .danger")
    page.wait_for_selector("#list:has-text('Nobody yet')")
    page.click("nav >> text=API")
    page.click("summary:has-text('POST /verify')")
    looked_at(page, "api")


def test_the_page_asks_for_a_missing_token(page, server):
    page.evaluate("sessionStorage.clear()")
    page.goto(f"{server.address}docs")
    page.fill("[name=token]", server.token)
    page.keyboard.press("Enter")
    page.wait_for_selector("summary:has-text('GET /health')")
    assert page.is_hidden("#sign-in")
