"""The rules of proof. They hold whatever tree, hints and advice they are given.

Read goals, advice, cases, halfspaces, maps, curves, layers, ranges, bands, lines, forms and bounds,
in turn.
"""
