#!/usr/bin/perl
# Carries packets between networks as a long link does. Many kernels lack netem.
# Arguments: seconds one way, seconds of jitter, the share that is lost, and DEVICE=ADDRESS for each network.
use strict;
use warnings;
use Socket qw(inet_aton);
use Time::HiRes qw(time);

use constant { TUNSETIFF => 0x400454ca, TUN_WITHOUT_HEADER => 0x1001 };

my ($delay, $jitter, $loss, @ends) = @ARGV;
my (%device_at, @on_the_way);
my $devices = '';
for (@ends) {
    my ($name, $address) = split /=/;
    open my $device, '+<', '/dev/net/tun' or die "/dev/net/tun: $!";
    my $request = pack 'Z16 s x22', $name, TUN_WITHOUT_HEADER;
    ioctl $device, TUNSETIFF, $request or die "$name: $!";
    $device_at{ inet_aton $address } = $device;
    vec($devices, fileno $device, 1) = 1;
}

srand 1;
while (1) {
    my $wait = @on_the_way ? $on_the_way[0][0] - time : undef;
    select my $ready = $devices, undef, undef, defined $wait && $wait < 0 ? 0 : $wait;
    for my $from (grep { vec $ready, fileno $_, 1 } values %device_at) {
        sysread $from, my $packet, 65536 or next;
        my $to = $device_at{ substr $packet, 16, 4 } or next;
        push @on_the_way, [ time + $delay + rand $jitter, $to, $packet ] if rand() >= $loss;
    }
    while (@on_the_way && $on_the_way[0][0] <= time) {
        my (undef, $to, $packet) = @{ shift @on_the_way };
        syswrite $to, $packet;
    }
}
