from benchmarks.command import launch

launch()
