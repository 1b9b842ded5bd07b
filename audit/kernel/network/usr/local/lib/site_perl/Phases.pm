# Keeps a script's sockets open from one step of a scenario to the next.
package Phases;

use strict;
use warnings;
use Exporter 'import';
use POSIX qw(mkfifo _exit);
use Socket;

our @EXPORT = qw(read_key serve set_option loopback new_socket exchange tcp_counter);

sub read_key {
    my ($length) = @_;
    sysread(STDIN, my $key, $length) == $length or die "The key is too short\n";
    return $key;
}

# Goes to the background, and runs each phase that `phase NAME` asks for. Exits after `teardown`.
sub serve {
    my (%phases) = @_;
    mkfifo($_, 0600) or die "$_: $!\n" for '/run/phase', '/run/answer';
    _exit(0) if fork // die "fork: $!\n";
    open STDIN,  '<', '/dev/null' or die;
    open STDOUT, '>', '/dev/null' or die;
    open STDERR, '>', '/dev/null' or die;
    my $name = '';
    while ($name ne 'teardown') {
        open my $request, '<', '/run/phase' or die;
        ($name) = split " ", join "", <$request>;
        close $request;
        my $answer = eval { 'done: ' . $phases{$name}->() . "\n" } // "failed: $@";
        open my $reply, '>', '/run/answer' or die;
        print $reply $answer;
        close $reply;
    }
    _exit(0);
}

sub set_option {
    my ($socket, $level, $name, $value) = @_;
    setsockopt($socket, $level, $name, $value) or die "option $name: $!\n";
}

sub loopback { pack_sockaddr_in($_[0], INADDR_LOOPBACK) }

sub new_socket {
    my ($protocol) = @_;
    socket(my $socket, AF_INET, SOCK_STREAM, $protocol) or die "socket: $!\n";
    return $socket;
}

# Sends a text there and back, and returns what arrives.
sub exchange {
    my ($near, $far, $text) = @_;
    for ([$near, $far], [$far, $near]) {
        syswrite($_->[0], $text) or die "write: $!\n";
        sysread($_->[1], $text, 100) or die "read: $!\n";
    }
    return $text;
}

sub tcp_counter {
    my ($name) = @_;
    open my $file, '<', '/proc/net/netstat' or die "netstat: $!\n";
    my %counters;
    my ($names, $values) = <$file>;
    @counters{ split " ", $names } = split " ", $values;
    return $counters{$name};
}

1;
