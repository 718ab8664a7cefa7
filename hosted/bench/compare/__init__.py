"""The comparison of Lapwing with its peers. `cli` is the place to start."""
