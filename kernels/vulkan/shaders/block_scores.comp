#version 450
#include "block-scores.glsl"
