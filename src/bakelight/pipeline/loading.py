from pathlib import Path
from bakelight.scene.container import *
from bakelight.scene.interface import About
def load(path):
    from bakelight.octree.svox import read_svox
    from bakelight.octree.tree import read_plain
    path=Path(path)
    if path.suffix=='.npz': return read_svox(path)
    m=read_manifest(path)
    return read_plain(m['octree'],read_arrays(path,m),About.from_manifest(m))
