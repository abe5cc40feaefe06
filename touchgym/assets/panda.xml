<!-- A Franka Emika Panda and its hand. Joint frames, ranges and torque limits are the published ones (franka_ros).
     Masses and inertias are rounded estimates. Python adds the fingers' pads and everything that is only seen. -->
<mujoco model="panda">
  <compiler angle="degree" inertiafromgeom="false"/>
  <default>
    <joint armature="0.1" damping="0.2"/>
    <default class="finger">
      <!-- With the 10 N limit below, this damping gives the hand its top speed of 0.15 m/s. -->
      <joint type="slide" range="0 0.04" armature="0.5" damping="133"/>
    </default>
    <default class="give">
      <!-- The pad's elastic shear across the finger. It lets a held plug turn a little to match a turned port. -->
      <joint type="slide" axis="1 0 0" armature="0.05" stiffness="6000" damping="40"/>
    </default>
  </default>

  <worldbody>
    <site name="base" size="0.001" group="4"/>
    <body name="link1" pos="0 0 0.333" gravcomp="1">
      <inertial mass="5" pos="0 -0.02 -0.05" diaginertia="0.03 0.03 0.01"/>
      <joint name="joint1" range="-166.003 166.003" actuatorfrcrange="-87 87"/>
      <body name="link2" euler="-90 0 0" gravcomp="1">
        <inertial mass="0.65" pos="0 -0.03 0" diaginertia="0.008 0.003 0.008"/>
        <joint name="joint2" range="-101.001 101.001" actuatorfrcrange="-87 87"/>
        <body name="link3" pos="0 -0.316 0" euler="90 0 0" gravcomp="1">
          <inertial mass="3.2" pos="0.03 0.04 -0.07" diaginertia="0.037 0.036 0.011"/>
          <joint name="joint3" range="-166.003 166.003" actuatorfrcrange="-87 87"/>
          <body name="link4" pos="0.0825 0 0" euler="90 0 0" gravcomp="1">
            <inertial mass="3.6" pos="-0.05 0.1 0.03" diaginertia="0.026 0.02 0.028"/>
            <joint name="joint4" range="-176.001 -3.999" actuatorfrcrange="-87 87"/>
            <body name="link5" pos="-0.0825 0.384 0" euler="-90 0 0" gravcomp="1">
              <inertial mass="1.2" pos="0 0.04 -0.04" diaginertia="0.036 0.029 0.009"/>
              <joint name="joint5" range="-166.003 166.003" actuatorfrcrange="-12 12"/>
              <body name="link6" euler="90 0 0" gravcomp="1">
                <inertial mass="1.7" pos="0.06 -0.01 -0.01" diaginertia="0.002 0.004 0.005"/>
                <joint name="joint6" range="-1.003 215.002" actuatorfrcrange="-12 12"/>
                <body name="link7" pos="0.088 0 0" euler="90 0 0" gravcomp="1">
                  <inertial mass="0.74" pos="0.01 0 0.06" diaginertia="0.012 0.01 0.005"/>
                  <joint name="joint7" range="-166.003 166.003" actuatorfrcrange="-12 12"/>
                  <site name="flange" pos="0 0 0.107" size="0.001" group="4"/>
                  <!-- The hand's frame is the tool point, with the base's axes when the hand points down. The sensor
                       fingers put it 20 mm beyond the stock 103.4 mm from the flange. -->
                  <body name="hand" pos="0 0 0.2304" xyaxes="1 -1 0 -1 -1 0" gravcomp="1">
                    <inertial mass="0.8" pos="-0.01 0 0.09" diaginertia="0.0025 0.001 0.0017"/>
                    <site name="tool" size="0.001" group="4"/>
                    <body name="left_finger" gravcomp="1">
                      <inertial mass="0.04" pos="0 0.01 0.02" diaginertia="2e-5 2e-5 4e-6"/>
                      <joint name="left_finger" class="finger" axis="0 1 0"/>
                      <joint name="left_give" class="give"/>
                    </body>
                    <body name="right_finger" euler="0 0 180" gravcomp="1">
                      <inertial mass="0.04" pos="0 0.01 0.02" diaginertia="2e-5 2e-5 4e-6"/>
                      <joint name="right_finger" class="finger" axis="0 1 0"/>
                      <joint name="right_give" class="give"/>
                    </body>
                  </body>
                </body>
              </body>
            </body>
          </body>
        </body>
      </body>
    </body>
  </worldbody>

  <equality>
    <joint joint1="left_finger" joint2="right_finger" solref="0.004 1" solimp="0.99 0.99 0.001"/>
  </equality>
  <tendon>
    <fixed name="width">
      <joint joint="left_finger" coef="1"/>
      <joint joint="right_finger" coef="1"/>
    </fixed>
  </tendon>

  <!-- Cartesian impedance: a spring and a damper on each axis of the tool, whose controls are the goal in the base
       frame. The backend sets their gains. -->
  <actuator>
    <position name="x" site="tool" refsite="base" gear="1 0 0 0 0 0"/>
    <position name="y" site="tool" refsite="base" gear="0 1 0 0 0 0"/>
    <position name="z" site="tool" refsite="base" gear="0 0 1 0 0 0"/>
    <position name="roll" site="tool" refsite="base" gear="0 0 0 1 0 0"/>
    <position name="pitch" site="tool" refsite="base" gear="0 0 0 0 1 0"/>
    <position name="yaw" site="tool" refsite="base" gear="0 0 0 0 0 1"/>
    <position name="width" tendon="width" kp="5000" forcerange="-10 10"/>
  </actuator>
</mujoco>
