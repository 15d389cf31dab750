# Written by `make bounds`. Each comment is the simulated figure that the bound was set from.
stuck: {max: 0} # 0.00
goodput: {min: 92.86} # 93.36
tight: {min: 62.84} # 68.84
meanDelayH: {max: 1.75} # 1.52
largeMeanDelayH: {max: 3.98} # 3.32
evictionsPer100: {max: 26.54} # 23.08
