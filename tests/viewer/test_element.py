"""The life and the API of `<bake-light>`."""

import threading

import pytest
from viewer.driving import Viewer, psnr, python_frame
from viewer.scenes import VIEW, shell

COUNT_DRAWS = """
window.draws = window.wakes = 0;
const gl = WebGL2RenderingContext.prototype, draw = gl.drawArraysInstanced;
gl.drawArraysInstanced = function (...args) { draws++; draw.apply(this, args); };
const request = requestAnimationFrame;
window.requestAnimationFrame = (callback) => (wakes++, request(callback));
"""

# A graphics card that takes 60 ms over every frame.
SLOW_GPU = """
const gl = WebGL2RenderingContext.prototype, { fenceSync, getSyncParameter } = gl;
gl.fenceSync = function (...args) {
  return Object.assign(fenceSync.apply(this, args), { due: performance.now() + 60 });
};
gl.getSyncParameter = function (fence, name) {
  return performance.now() < fence.due ? this.UNSIGNALED : getSyncParameter.call(this, fence, name);
};
"""


def test_events_and_info(embed, tree):
    viewer = embed().ready()
    assert [change["state"] for change in viewer.events("statechange")] == ["loading", "ready"]
    assert viewer.events("progress")[-1] == {"fraction": 1}
    assert len(viewer.events("load")) == 1
    info = viewer.run("viewer.info")
    assert info["method"] == "octree" and info["fileBytes"] == len(tree.to_bytes())
    assert info["gpuBytes"] > tree.coefficients.nbytes


def test_nothing_runs_while_nothing_changes(embed):
    page = embed(script=COUNT_DRAWS).ready().drag(20, 0).page
    before = page.evaluate("[draws, wakes]")
    page.wait_for_timeout(300)
    assert page.evaluate("[draws, wakes]") == before and before[0] > 0


def test_a_slow_device_gets_drafts_and_then_the_full_picture(embed):
    viewer = embed(script=SLOW_GPU, width=480, height=360).ready().drag(80, 0)
    *moving, last = viewer.events("frame")
    assert min(frame["width"] for frame in moving) < 300
    assert (last["sharp"], last["width"], last["height"]) == (True, 480, 360)


def test_resizing_redraws(embed):
    viewer = embed().ready()
    viewer.run("viewer.style.width = '200px'")
    last = viewer.settle().events("frame")[-1]
    assert (last["width"], last["height"]) == (200, 150)


def test_the_preview_turns_first_and_the_scene_keeps_its_camera(embed, host, tree):
    host.files["coarse.bake"] = shell((2,), basis=1).to_bytes()
    host.gates["scene.bake"] = threading.Event()
    viewer = embed('preview="coarse.bake"').wait_for("preview")
    turned = viewer.drag(40, 0).camera()
    assert viewer.element.get_by_role("progressbar").is_visible()
    host.gates["scene.bake"].set()
    assert (viewer.ready().camera()["position"] == turned["position"]).all()
    assert psnr(viewer.snapshot(), python_frame(tree, turned).rgb) > 50
    assert viewer.element.get_by_role("progressbar").is_hidden()


def test_a_new_scene_does_not_open_behind_the_last_ones_preview(embed, host):
    host.files["coarse.bake"] = host.files["next-coarse.bake"] = shell((2,), basis=1).to_bytes()
    host.files["next.bake"], host.gates["next.bake"] = shell((3,), basis=1).to_bytes(), threading.Event()
    viewer = embed('preview="coarse.bake"').ready()
    viewer.run("(viewer.setAttribute('src', 'next.bake'), viewer.setAttribute('preview', 'next-coarse.bake'))")
    viewer.wait_for("preview")
    host.gates["next.bake"].set()
    assert "next-coarse.bake" in host.requested


def test_a_missing_preview_or_poster_is_no_obstacle(embed):
    assert not embed('preview="no.bake" poster="no.webp"').ready().events("error")


def test_lazy_loading_waits_for_the_scroll(embed, host):
    viewer = embed('loading="lazy"', before='<div style="height: 3000px"></div>')
    viewer.page.wait_for_timeout(200)
    assert viewer.element.get_attribute("state") == "idle" and "scene.bake" not in host.requested
    viewer.element.scroll_into_view_if_needed()
    viewer.ready()


def test_several_viewers_are_independent(embed, host):
    other = shell((2,), basis=1)
    host.files["other.bake"] = other.to_bytes()
    viewer = embed(before='<script src="bakelight.js"></script><bake-light id="first" src="other.bake"></bake-light>')
    first = Viewer(viewer.page, "#first").ready()
    viewer.ready().run("viewer.setCamera({position: [5, 0, 0]})")
    viewer.run("viewer.remove()")
    assert tuple(first.camera()["position"]) == VIEW.position
    assert psnr(first.snapshot(), python_frame(other, first.camera()).rgb) > 50


def test_dispose_gives_the_context_back_and_load_returns(embed):
    viewer = embed().ready()
    picture = viewer.snapshot()
    assert viewer.run(
        """{ const gl = viewer.shadowRoot.querySelector("canvas").getContext("webgl2");
             viewer.dispose();
             return [gl.isContextLost(), viewer.state, viewer.info, viewer.getCamera()]; }"""
    ) == [True, "idle", None, None]
    viewer.run("viewer.load()")
    assert (viewer.ready().snapshot() == picture).all()


def test_a_new_src_replaces_one_that_is_still_loading(embed, host):
    host.files["other.bake"] = shell((2,), basis=1).to_bytes()
    host.gates["scene.bake"] = threading.Event()
    viewer = embed().wait_for("loading")
    viewer.run("viewer.setAttribute('src', 'other.bake')")
    assert viewer.ready().run("viewer.info.fileBytes") == len(host.files["other.bake"])
    assert not viewer.events("error")


def test_the_view_attribute_and_an_early_set_camera(embed, host):
    host.gates["scene.bake"] = threading.Event()
    viewer = embed('view="1,2,3,0,0,0,0,1,0,50"')
    viewer.run("viewer.setCamera({fov: 30})")
    host.gates["scene.bake"].set()
    expected = {"position": [1, 2, 3], "target": [0, 0, 0], "up": [0, 1, 0], "fov": 30}
    assert viewer.ready().run("viewer.getCamera()") == expected


def test_looking_along_up_still_draws(embed):
    assert embed('view="0,0,4,0,0,0,0,0,1,40"').ready().snapshot().std() > 0.05


def test_the_scene_may_come_from_another_origin(embed, other_origin, tree):
    other_origin.files["far.bake"] = tree.to_bytes()
    viewer = embed(src=other_origin.url + "far.bake").wait_for("error")
    assert "Access-Control-Allow-Origin" in viewer.events("error")[0]["message"]
    other_origin.extra_headers["Access-Control-Allow-Origin"] = "*"
    viewer.button("Try again").click()
    viewer.ready()


def test_bad_arguments_and_attributes_are_explained(embed):
    viewer = embed().ready()
    for call, explanation in [
        ("setCamera({position: [0, 0, 0]})", "a different target"),
        ("setCamera({fov: NaN})", "fov in degrees"),
        ("inspect({mode: 'x-ray'})", "one of: colour"),
        ("inspect({slice: {low: [1, 1, 1], high: [0, 0, 0]}})", "low ≤ high"),
        ("snapshot({width: 1e6})", "whole numbers"),
    ]:
        with pytest.raises(Exception, match=explanation):
            viewer.run(f"viewer.{call}")
    with viewer.page.expect_console_message(lambda message: 'pitch-limits="80 10" is ignored' in message.text):
        viewer.run("viewer.setAttribute('pitch-limits', '80 10')")


def test_the_page_keeps_no_copy_of_what_is_on_the_gpu(embed):
    viewer = embed(scene=shell((6, 7), basis=25).to_bytes()).ready()
    tools = viewer.page.context.new_cdp_session(viewer.page)
    tools.send("HeapProfiler.collectGarbage")
    assert tools.send("Runtime.getHeapUsage")["backingStorageSize"] < viewer.run("viewer.info.gpuBytes") / 4


def test_loading_a_scene_again_compiles_nothing(embed):
    counting = """const gl = WebGL2RenderingContext.prototype, { linkProgram } = gl;
        window.links = 0;
        gl.linkProgram = function (program) { links++; linkProgram.call(this, program); }"""
    viewer = embed(script=counting).ready()
    viewer.run("viewer.load()")
    assert viewer.ready().run("links") == 1
