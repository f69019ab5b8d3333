"""No module of the package imports itself by way of others, even inside a function."""

from graphlib import TopologicalSorter

import grimp


def test_there_is_no_import_cycle():
    graph = grimp.build_graph("natfit", cache_dir=None)
    # The root names every layer for type checkers, and loads one only when a user asks for it.
    modules = graph.modules - {"natfit"}
    imports = {module: graph.find_modules_directly_imported_by(module) for module in modules}
    assert "natfit.kernels.tensors" in imports["natfit.kernels.calls"]
    TopologicalSorter(imports).prepare()  # A CycleError names the modules.
