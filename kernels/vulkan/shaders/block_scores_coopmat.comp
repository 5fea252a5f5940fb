#version 450
#define COOPMAT
#include "block-scores.glsl"
