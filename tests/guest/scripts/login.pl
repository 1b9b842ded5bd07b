use strict;
use warnings;

sub keep {
    return '-' x 300 . $_[0];    # kept
}

sysread STDIN, my $secret, 16;
our $kept = keep($secret);
