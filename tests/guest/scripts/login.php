<?php
function keep($secret) {
    $padding = str_repeat('-', 300);
    $holder = new stdClass;
    $joined = $padding . $secret; // kept
    $holder->joined = $joined;
    return $holder;
}

function drop($secret) {
    return strlen(str_repeat('-', 1400) . $secret); // dropped
}

$secret = fread(STDIN, 16);
$kept = keep($secret);
drop($secret);
