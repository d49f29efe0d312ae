"""The steps of a sweep. `move.Move` says what each must declare, and `ddplang.sampler.schedule` puts them in order."""
