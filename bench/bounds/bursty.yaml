# Written by `make bounds`. Each comment is the simulated figure that the bound was set from.
stuck: {max: 0} # 0.00
goodput: {min: 97.97} # 98.47
tight: {min: 85.92} # 91.92
meanDelayH: {max: 1.02} # 0.89
largeMeanDelayH: {max: 5} # 4.17
evictionsPer100: {max: 18.75} # 16.30
