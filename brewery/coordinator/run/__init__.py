"""One run of a job: lowering its plan to stages, proving and ordering their results, and the commit."""
