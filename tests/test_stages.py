import grimp


def test_a_stage_imports_nothing_of_another_but_its_outputs():
    graph = grimp.build_graph("themecast", cache_dir=None)
    stages = [name for name in graph.find_children("themecast.steps") if graph.find_children(name)]
    stage_of = {module: stage for stage in stages for module in graph.find_descendants(stage)}

    crossing = {
        (module, imported)
        for module, stage in stage_of.items()
        for imported in graph.find_modules_directly_imported_by(module)
        if stage_of.get(imported, stage) != stage
    }

    assert crossing
    assert not {pair for pair in crossing if not pair[1].endswith(".outputs")}
