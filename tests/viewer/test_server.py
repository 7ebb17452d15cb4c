"""The server behind `bakelight view`."""

from contextlib import closing
from http.client import HTTPConnection

import pytest
from viewer.driving import Viewer

from bakelight import BakelightError
from bakelight.viewer.server import ViewerServer


@pytest.fixture
def server(serve, tmp_path, tree):
    tree.save(tmp_path / "ball.bake")
    (tmp_path / "private.txt").write_text("not for the web")
    return serve(ViewerServer(tmp_path / "ball.bake", title="Ball"))


def ask(server, path, method="GET", **headers):
    with closing(HTTPConnection("127.0.0.1", server.server_port)) as connection:
        connection.request(method, path, headers=headers)
        response = connection.getresponse()
        return response.status, response.read()


def test_the_url_opens_the_scene(server, new_page):
    page = new_page()
    page.goto(server.url)
    assert Viewer(page).ready().run("viewer.info.fileBytes") == server.scene.stat().st_size
    assert page.title() == "Ball" and server.url.startswith("http://127.0.0.1:")


def test_the_scene_is_read_afresh(server):
    server.scene.write_bytes(b"newer")
    assert ask(server, "/scene.bake?again") == (200, b"newer")
    assert ask(server, "/scene.bake", "HEAD") == (200, b"")
    server.scene.unlink()
    assert ask(server, "/scene.bake")[0] == 404


@pytest.mark.parametrize("path", ["/private.txt", "/ball.bake", "/../private.txt", "/%2e%2e/private.txt", "/server.py"])
def test_nothing_else_is_served(server, path):
    assert ask(server, path)[0] == 404


@pytest.mark.parametrize(
    ("name", "status"),
    [("localhost:9000", 200), ("[::1]", 200), ("shop.example", 403), ("localhost.shop.example:80", 403), ("", 403)],
)
def test_loopback_answers_only_to_its_own_names(server, name, status):
    assert ask(server, "/scene.bake", Host=name)[0] == status


def test_bad_input_is_explained(server, tmp_path):
    with pytest.raises(BakelightError, match=r"missing\.bake: cannot be read"):
        ViewerServer(tmp_path / "missing.bake", title="")
    for port in (server.server_port, 70000):
        with pytest.raises(BakelightError, match="another port"):
            ViewerServer(server.scene, title="", port=port)
