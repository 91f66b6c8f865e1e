"""Many runs of one model, and proofs that a run can be repeated.

sweeps, sensitivities, calibration   the three kinds of experiment; options has what they share
experiment, tasks                    checking the options, and doing each run once
pools, worker, shipping              doing runs in other processes
storage, identity, study             an experiment's folder, whose it is, and its tables
check, verify, verify_sweep          behind the commands of those names
"""
