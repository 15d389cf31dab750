# Written by `make bounds`. Each comment is the simulated figure that the bound was set from.
stuck: {max: 0} # 0.00
goodput: {min: 96.4} # 96.90
tight: {min: 64.59} # 70.59
meanDelayH: {max: 1.2} # 1.05
largeMeanDelayH: {max: 2.58} # 2.15
evictionsPer100: {max: 26.63} # 23.16
