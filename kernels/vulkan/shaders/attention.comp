#version 450
#include "attention.glsl"
