"""What "large" means for a shape with several dimensions."""

from __future__ import annotations

from operator import mul

from jobkit.placement.search.problem import Problem


def sizes(problem: Problem) -> list[float]:
    """Each shape's share of a node, summed over the dimensions. Scarce ones count for more."""
    totals = [0.0] * len(problem.shapes)
    for demands, capacities in problem.dimensions:
        largest = max(capacities)
        nodes_needed = sum(map(mul, demands, problem.counts)) / largest
        for shape, demand in enumerate(demands):
            totals[shape] += nodes_needed * demand / largest
    return totals


def largest_first(problem: Problem) -> list[int]:
    return sorted(range(len(problem.shapes)), key=sizes(problem).__getitem__, reverse=True)


def pickiest_first(problem: Problem) -> list[int]:
    """Shapes that fewer nodes suit come first, so that others fill the gaps around them."""

    def pickiness(index: int) -> tuple[object, ...]:
        resources, selector, _ = problem.shapes[index]
        units = resources.units
        return len(selector.conditions), len(units), sum(units.values()), sorted(units.items())

    return sorted(range(len(problem.shapes)), key=pickiness, reverse=True)
