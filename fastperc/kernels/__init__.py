"""The hot loops, and the only place that imports Numba. Arrays in, numbers out; nothing is bounds-checked."""
