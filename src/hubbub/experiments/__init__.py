"""Many runs of one model, and proofs that a run can be repeated.

sweeps, sensitivities, calibration   the three kinds of experiment; options has what they share
experiment, start, tasks             checking the options, and doing each run once
pools, worker, shipping              doing runs in other processes
storage, identity, labels, study     an experiment's folder, whose it is, and its tables
contrasts                            a study's paired differences
observed, periods                    a calibration's table, and the steps that its rows are about
search, losses, intervals            its search, what that minimises, and the bootstrap
check, verify*, changes              behind the commands `check` and `verify`
packing, bundles                     behind `pack`, and the format that it writes
"""
