"""A scene as the output of a notebook's cell."""

from pathlib import Path

from lattices import random_scene
from viewer.driving import Viewer, psnr, python_frame

import bakelight
from bakelight.pipeline.notebook import notebook_html


def shown(new_page, *scenes):
    """As Jupyter shows outputs: put into a page that is already open, and here with no network at all."""
    page = new_page(420, 1000, offline=True)
    page.evaluate("(html) => { document.body.innerHTML = html }", "".join(map(notebook_html, scenes)))
    return page, [Viewer(frame.content_frame()).ready() for frame in page.query_selector_all("iframe")]


def test_outputs_are_viewers_that_cannot_reach_the_notebook(new_page, tree):
    scenes = tree, bakelight.compress(random_scene())
    page, viewers = shown(new_page, *scenes)
    for viewer, scene in zip(viewers, scenes, strict=True):
        assert psnr(viewer.snapshot(), python_frame(scene, viewer.camera()).rgb) > 45
        assert viewer.run("origin") == "null"
    home = viewers[0].camera()
    viewers[0].element.locator("#surface").press("ArrowLeft")
    assert (viewers[0].settle().camera()["position"] != home["position"]).any()
    assert page.locator("p").count() == 0


def test_a_large_scene_is_shown_roughly_and_says_so(new_page):
    scene = random_scene(planes=512)
    page, (viewer,) = shown(new_page, scene)
    assert viewer.run("viewer.info.fileBytes") < len(scene.to_bytes()) / 2
    assert "rough preview" in page.locator("p").inner_text()


def test_a_checkpoint_gets_a_message():
    html = notebook_html(bakelight.load(Path(__file__).parents[1] / "data" / "version_1.ckpt"))
    assert "checkpoint" in html and "<iframe" not in html
