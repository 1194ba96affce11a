"""A folder with a workflow, run in this process or by the real command."""

import subprocess
import sys
import time
from types import SimpleNamespace

import pytest
import yaml

from brewery.manifest import LoadOptions
from brewery.workflow.history.reader import History
from brewery.workflow.loader import load_workflow
from brewery.workflow.resume import find_earlier
from brewery.workflow.runner import WorkflowRun
from brewery.workflow.stages import ProjectRun, load_project


class Flow:
    def __init__(self, path, cluster):
        self.path = path
        self.file = path / "workflow.yaml"
        self.history = History(path)
        self._cluster = cluster

    def write(self, steps, **keys):
        """`steps` maps names to keys, or is the YAML of that. `ACTION: PARAMS` is short for an action's keys."""
        lists = {"steps": steps} | {key: keys.pop(key) for key in ("on_success", "on_failure") if key in keys}
        lists = {key: _steps(yaml.safe_load(each) if isinstance(each, str) else each) for key, each in lists.items()}
        workflow = {"name": "flow", **keys, **lists}
        self.file.write_text(yaml.safe_dump({"workflow": workflow}, sort_keys=False))
        return self

    def put(self, name, text):
        (self.path / name).parent.mkdir(parents=True, exist_ok=True)
        (self.path / name).write_text(text)

    def read(self, name):
        return (self.path / name).read_text()

    def add_job(self, name="copy", source="in.csv", output="out.csv", mode="replace", steps=(), **pipeline):
        manifest = {
            "sources": {"main": {"type": "csv", "extract": {"table": source}}},
            "destinations": {"result": {"type": "csv", "load": {"table": output, "mode": mode}}},
            "pipeline": {"from": "main", "to": "result", **pipeline},
            "steps": list(steps),
        }
        self.put(f"{name}/pipeline.yaml", yaml.safe_dump(manifest))

    def load(self, **params):
        return load_workflow(self.file, LoadOptions(params))

    def begin(self, *, resume=False, **params):
        earlier = find_earlier(self.file, LoadOptions(params)) if resume else None
        workflow = load_workflow(self.file, earlier.options if earlier else LoadOptions(params))
        return WorkflowRun(workflow, self._cluster, earlier=earlier, working_dir=self.path)

    def run(self, **params):
        self.outcome = self.begin(**params).run()
        self.steps = {step.name: step for step in self.outcome.steps}
        return {name: step.state for name, step in self.steps.items()}

    def act(self, action, params, **values):
        """Run one action, and return its record."""
        self.write({"only": {action: params}}).run(**values)
        return self.steps["only"]

    def log(self, step=None):
        return [line.text for line in self.history.logs(self.outcome.run.id, step)]

    def start(self, *arguments, **options):
        command = [sys.executable, "-m", "brewery", *map(str, arguments)]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        return subprocess.Popen(command, cwd=self.path, **pipes, **options)

    def command(self, *arguments, **options):
        with self.start(*arguments, **options) as process:
            output = process.communicate(timeout=120)
        return subprocess.CompletedProcess(arguments, process.returncode, *output)

    def wait_until(self, condition):
        deadline = time.monotonic() + 60
        while not condition():
            assert time.monotonic() < deadline
            time.sleep(0.02)


class Project(Flow):
    """The workflows a, b and c each leave a trace, and fail while a file stops them."""

    def __init__(self, path, cluster):
        super().__init__(path, cluster)
        self.notes = []
        (path / ".hydra").mkdir(parents=True)
        for name in "abc":
            self.put_workflow(name, {"step": {"bash": f"echo {name} >>trace; [ ! -e stop_{name} ]"}})

    def put_workflow(self, name, steps, **keys):
        self.put(f"workflows/{name}.yaml", self.write(steps, name=name, **keys).read("workflow.yaml"))
        self.file.unlink()

    @property
    def trace(self):
        return "".join(self.read("trace").split()) if (self.path / "trace").exists() else ""

    def run_thread(self, text, *, resume=False):
        """Returns whether the project succeeded, and the trace."""

        def begin(workflow, earlier, batch):
            return WorkflowRun(workflow, self._cluster, batch=batch, earlier=earlier)

        self.put("workflows/thread.yaml", text)
        host = SimpleNamespace(begin=begin, ended=lambda outcome: None, note=self.notes.append)
        return ProjectRun(load_project(self.path, LoadOptions(), resume=resume), host).run(), self.trace


_STEP_KEYS = {"depends_on", "on_failure", "enabled", "retry", "when", "for_each", "undo", "params", "type"}


def _steps(steps):
    listed = []
    for name, keys in steps.items():
        step = {"name": name}
        for key, value in keys.items():
            if key == "job":
                step |= {"type": "job", "job": value}
            elif key == "steps":
                step |= {"type": "group", "steps": _steps(value)}
            elif key in _STEP_KEYS:
                step[key] = value
            else:
                params = {"command": value} if isinstance(value, str) else value
                step |= {"type": "action", "action": key, "params": params}
        listed.append(step)
    return listed


@pytest.fixture
def flow(tmp_path, cluster):
    (tmp_path / "flow").mkdir()
    return Flow(tmp_path / "flow", cluster)


@pytest.fixture
def project_at(cluster):
    return lambda path: Project(path, cluster)


@pytest.fixture
def project(tmp_path, project_at):
    return project_at(tmp_path / "project")
