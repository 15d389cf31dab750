# Written by `make bounds`. Each comment is the simulated figure that the bound was set from.
stuck: {max: 0} # 0.00
goodput: {min: 93.92} # 94.42
tight: {min: 72.43} # 78.43
meanDelayH: {max: 1.61} # 1.40
largeMeanDelayH: {max: 3.85} # 3.21
evictionsPer100: {max: 30.82} # 26.80
