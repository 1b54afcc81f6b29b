from graphlib import TopologicalSorter

import grimp


def test_no_module_imports_itself_through_others_not_even_for_a_type():
    graph = grimp.build_graph("notebook_chat", cache_dir=None)
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    assert len(list(TopologicalSorter(imports).static_order())) > 100  # it raises on a circle
