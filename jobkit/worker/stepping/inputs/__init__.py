"""Whether a restart that has other values than the saved run is other work.

Many values differ and do no harm, such as a run's folder. A resumed result is that of no
undisturbed run only if a value has shaped the saved steps, *and* is read again after them: the
first half of the result is then about the old value, and the second about the new one.

    check -> changes, verdict -> statements -> expressions -> library -> vocabulary

`changes` finds the values that differ. The readers follow each through the source, running nothing,
and note in a `flow` where it goes.
"""
