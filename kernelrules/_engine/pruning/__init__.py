"""Orders of the rows, and bounds on their distances, that let a sweep skip tiles."""
