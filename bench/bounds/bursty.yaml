# Written by `make bounds`. Each comment is the simulated figure that the bound was set from.
stuck: {max: 0} # 0.00
goodput: {min: 97.12} # 97.62
tight: {min: 79.3} # 85.30
meanDelayH: {max: 0.91} # 0.79
largeMeanDelayH: {max: 6.08} # 5.75
evictionsPer100: {max: 18.4} # 16.00
