"""How a placement plan looks in a notebook."""

from __future__ import annotations

from jobkit.placement.plans import Plan, PlannedNode
from jobkit.ui.colours import BLUE
from jobkit.ui.markup import FAINT, Html, card, code, folded, join, line, muted, table, tag
from jobkit.ui.words import one_line

_MOST_ROWS = 15


def plan_html(plan: Plan) -> str:
    rows = [
        [
            f"{len(nodes):,} x {one_line(nodes[0].node_type.name)}",
            code(one_line(bundles, 40)),
            str(nodes[0].load),
            _fullness(nodes[0]),
        ]
        for nodes, bundles in plan.alike[:_MOST_ROWS]
    ]
    unlisted = sum(len(nodes) for nodes, _ in plan.alike[_MOST_ROWS:])
    rejected = [line(tag("b", name), f": {why}") for name, why in plan.rejected.items()]
    request = getattr(plan, "request", "")  # which only an executor's plans have
    return card(
        line(tag("b", plan.headline)),
        table(("nodes", "bundles", "each uses", "share of the node"), rows),
        line(muted(f"and {unlisted:,} more nodes")) if unlisted else "",
        line(muted("Unused on those nodes: "), str(plan.waste)),
        line(muted("Slurm is asked for: "), code(one_line(request, 2000))) if request else "",
        folded(muted("Why not other node types"), *rejected[:_MOST_ROWS]) if rejected else "",
    )


def _fullness(node: PlannedNode) -> Html:
    used, whole = node.load.units, node.node_type.resources.units
    return join(_gauge(name, used[name] / whole[name]) for name in used if whole.get(name))


def _gauge(name: str, share: float) -> Html:
    fill = f"linear-gradient(to right,{BLUE} {share:.0%},{FAINT} 0)"
    style = f"display:inline-block;width:50px;height:8px;border-radius:4px;background:{fill}"
    gauge = tag("span", style=style, title=f"{share:.0%}")
    return tag("span", muted(name), " ", gauge, style="margin-right:10px;white-space:nowrap")
