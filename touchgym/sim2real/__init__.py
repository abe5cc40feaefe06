"""The same tasks on real robots: the lab file, backends, drivers, and a rehearsal of them all without hardware."""
