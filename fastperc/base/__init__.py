"""What every layer needs: arrays, threads, atomic files, limits, notes, and the operating system."""
