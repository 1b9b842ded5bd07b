#!/usr/bin/perl
# Checks a posted password against the SHA-256 in /etc/login.hash.
use strict;
use warnings;

use CGI;
use Digest::SHA qw(sha256_hex);

my $request  = CGI->new;
my $password = $request->param('password') // '';

open my $file, '<', '/etc/login.hash' or die "cannot read /etc/login.hash: $!\n";
chomp(my $expected = <$file>);
close $file;

my $is_right = sha256_hex($password) eq $expected;

# Slows down guessing.
sleep 1;

print $request->header('text/plain'), $is_right ? "Welcome\n" : "Denied\n";
