import pytest

from brewery.manifest import load_job
from brewery.plan import nodes
from brewery.plan.planner import plan_job
from brewery.plan.table import PlanContext


def sketch(node):
    """A plan in one line, from its source on. A second input stands in brackets."""
    match node:
        case nodes.ScanNode():
            return f"scan {','.join(node.schema)}"
        case nodes.SinkNode():
            return sketch(node.inputs[0])
        case nodes.SelectNode():
            own = f"select {','.join(node.schema)}"
        case nodes.MapNode():
            own = f"{type(node.op).__name__} {','.join(node.columns)}".strip()
        case _:
            own = type(node).__name__.removesuffix("Node").lower()
    return f"{sketch(node.inputs[0])} > {own}" + "".join(f"({sketch(each)})" for each in node.inputs[1:])


@pytest.fixture
def rewritten(job):
    """Gives the sketches of a job's plan before and after one rewrite."""

    def rewrite_with(rewrite, steps, keeps_rejects=False):
        loaded = load_job(job.write("k,a,b\nx,1,2\n", steps, other="k,c,d\nx,3,4\n").path)
        readers = []

        def open_source(source):
            readers.append(source.open(loaded.folders))
            return readers[-1]

        root = plan_job(loaded, PlanContext(open_source, loaded.folders, {}, keeps_rejects, []))
        for reader in readers:
            reader.close()
        changed = rewrite(root, keeps_rejects)
        assert (changed is root) == (sketch(changed) == sketch(root))
        return sketch(root), sketch(changed)

    return rewrite_with
