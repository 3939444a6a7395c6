"""The paper's figures 5 to 8, drawn from the tables. Stars are the points that its text gives."""

from papers.tscar import published

STAR = {"color": "black", "marker": "*", "linestyle": "", "markersize": 9, "label": "paper"}


def against_atoms(output, accuracy, prd):
    with output.figure("atoms", 2) as (left, right):
        left.plot([100, 200], [published.ACCURACY[key] for key in ("TS-CAR", "ResL-DLSI")], **STAR)
        right.plot([150, 200], [published.PRD[key] for key in ("TS-CAR", "ResL-DLSI")], **STAR)
        _draw(left, accuracy, xlabel="Atoms", ylabel="Accuracy, %")
        _draw(right, prd, xlabel="Atoms", ylabel="Mean PRD of AF windows, %")


def against_steps_and_share(output, prd, multiplications):
    with output.figure("steps-and-cost", 2) as (left, right):
        steps = [published.WARM_STEPS, published.COLD_STEPS]
        left.plot(steps, [published.PRD["TS-CAR"]] * 2, **STAR)
        _draw(left, prd, xlabel="FISTA steps", ylabel="Mean PRD of AF windows, %", ylim=(5, 20))
        _draw(right, multiplications, xlabel="AF, %", ylabel="Thousand multiplications a window")


def _draw(axes, table, **labels):
    for name, row in table.items():
        style = ".:" if name == "ResL-LRSDL" else ".-"  # it often lies on top of DLSI
        axes.plot(list(map(float, row)), list(row.values()), style, label=name)
    axes.set(**labels)
    axes.legend(fontsize=8)
