"""Where bytes lie: inputs, outputs and scratch space. Nothing here knows a file format."""
