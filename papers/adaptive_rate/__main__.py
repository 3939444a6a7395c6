"""The adaptive-rate paper's experiments on UCI HAR, with imu-activity on the same people."""

from papers.adaptive_rate import figures, tables
from papers.adaptive_rate.study import study
from papers.output import Output, parse_options

# The recipe's own 10 and 2 epochs take twice as long.
FULL = {"classifier.epochs": 5, "classifier.tuning_epochs": 1}, {}
QUICK = {"classifier.epochs": 2, "classifier.tuning_epochs": 1}, {"classifier.updates": 150}


def main():
    options = parse_options(__doc__, "adaptive_rate")
    output = Output(options.output)
    papers_settings, our_settings = QUICK if options.quick else FULL
    shared = {"seed": options.seed, "few_people": options.quick}
    # HAPT is the raw recordings that UCI HAR's windows were cut from, with the same test people.
    papers_settings = papers_settings | {"training.score_apart": False}
    papers = study("adaptive-cnn", "uci_har", papers_settings, **shared)
    ours = study("imu-activity", "hapt", our_settings, **shared)
    for each in (papers, ours):
        output.table(f"{each.name}: least level that is right, % of windows", tables.least(each))
        output.table(f"{each.name}: entropy", tables.entropy(each))
        output.table(f"{each.name}: accuracy and modelled energy", tables.trade_off(each))
    output.table("The paper's claims", tables.claims(papers))
    figures.least(output, [papers, ours])
    figures.entropy(output, [papers, ours])
    figures.trade_off(output, [papers, ours])


if __name__ == "__main__":
    main()
