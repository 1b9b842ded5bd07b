use strict;
use warnings;

my $total = 0;
for my $round (1 .. 40) {
    my %records = map { ("key $round $_" => { name => 'n' x ($_ % 200), tags => [$_, "tag $_"] }) } 1 .. 10_000;
    $total += length join ',', map { $_->{name} } values %records;
}
print "$total\n";
