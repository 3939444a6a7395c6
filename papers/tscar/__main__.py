"""The TS-CAR paper's experiments on MIT-BIH, split at random as there, and by subject."""

from papers.output import Output, parse_options
from papers.tscar import cost, data, figures, quality, solvers
from papers.tscar.contest import RECIPE_NAME, Contest
from papers.tscar.effort import FULL, QUICK


def main():
    options = parse_options(__doc__, "tscar")
    output, effort = Output(options.output), QUICK if options.quick else FULL
    effort = effort._replace(seed=options.seed)
    contests = {
        quality.AT_RANDOM: Contest(data.at_random(), effort),
        quality.BY_SUBJECT: Contest(data.by_subject(), effort),
    }
    output.table("Accuracy and PRD, %", quality.comparison(contests))
    output.table("Settings chosen on the training side", quality.chosen_settings(contests))
    for name, contest in contests.items():
        output.table(f"TS-CAR over random matrices, {name}", quality.over_matrices(contest))

    contest = contests[quality.AT_RANDOM]  # the rest follows the paper's protocol
    by_steps, by_share = quality.against_steps(contest), cost.against_af_share(contest)
    del by_share[RECIPE_NAME]  # it runs exactly as TS-CAR does
    output.table("PRD against steps", by_steps)
    output.table("Thousand multiplications against % of AF", by_share)
    output.table("Times TS-CAR's multiplications", cost.savings(contest))
    figures.against_steps_and_share(output, by_steps, by_share)

    output.table("Solvers", solvers.compare(contest))

    accuracy, prd = quality.against_atoms(contest)
    output.table("Accuracy against atoms", accuracy)
    output.table("PRD against atoms", prd)
    figures.against_atoms(output, accuracy, prd)


if __name__ == "__main__":
    main()
