"""The working-set solver, compiled for each instruction set."""
