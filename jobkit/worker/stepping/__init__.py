"""`jobkit.steps`: loops that save between steps and resume exactly.

    loop -> session -> tracked --marks--> trail <--commits-- alone | together
                          |                 +--> identity, recognition, inputs
                          +--items--> replay -> sources, order, witness
                          +--snapshots--> state -> contents, in_place, randomness, pickling

A restarted function runs from its top, and each loop that it meets takes up its *mark*: a step,
and a snapshot made just before that step. The marks form a tree, the *trail*, which is a valid
place to resume from at every instant. A checkpoint is a copy of each rank's trail.
"""
