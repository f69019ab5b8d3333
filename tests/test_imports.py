"""What may import what, counting the imports inside functions too."""

from graphlib import TopologicalSorter

import grimp
import pytest


@pytest.fixture(scope="module")
def graph():
    return grimp.build_graph("natfit", cache_dir=None)


def test_there_is_no_import_cycle(graph):
    # The root names every layer for type checkers, and loads one only when a user asks for it.
    modules = graph.modules - {"natfit"}
    imports = {module: graph.find_modules_directly_imported_by(module) for module in modules}
    assert "natfit.kernels.tensors" in imports["natfit.kernels.calls"]
    TopologicalSorter(imports).prepare()  # A CycleError names the modules.


def test_only_the_kernels_use_their_compiler(graph):
    users = {
        user.split(".")[1]
        for module in graph.find_descendants("natfit.kernels.compiler")
        for user in graph.find_modules_that_directly_import(module)
    }
    assert users == {"kernels"}
