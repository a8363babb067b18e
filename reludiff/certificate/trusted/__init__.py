"""The rules of proof. They hold whatever tree, hints and advice they are given.

Read goals, advice, cases, maps, layers, ranges, lines, forms and bounds, in that order.
"""
