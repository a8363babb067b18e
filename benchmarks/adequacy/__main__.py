from benchmarks.command import launch

launch("adequacy")
