use strict;
use warnings;

sub keep {
    return '-' x 300 . $_[0];    # kept
}

sysread STDIN, my $secret, 16;
our $kept = keep($secret);

our @copies;
if ( !$kept ) {
    print "none\n";
}
elsif ( push @copies, '-' x 200 . $secret ) {    # in an elsif
    push @copies, '-' x 100 . $secret;           # alone in a block
}
