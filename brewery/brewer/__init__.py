"""The worker: `brew` does a task, `loop` takes tasks from a coordinator, and `fork_server` starts a host's brewers."""
